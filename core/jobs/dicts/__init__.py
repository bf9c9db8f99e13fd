"""The records of a user's own pipeline: dicts that come in no order, and with no file behind them."""
