"""What everything else builds on: errors, settings, hashes and features."""
