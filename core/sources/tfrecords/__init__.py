"""TFRecords as a source: records are moved byte for byte, and never encoded again."""
