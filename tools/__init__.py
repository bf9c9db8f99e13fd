"""Programs that write the checkout's generated files: `make generated`."""
