"""The steps that change pictures."""
