"""A package that extends tfshard through entry points."""
