"""`tfshard export`: any TFRecords as files that other tools read. Each format has a module of its name."""
