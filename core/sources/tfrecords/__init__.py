"""TFRecords as a source: records are moved byte for byte, but for the features that a step or an edit changes."""
