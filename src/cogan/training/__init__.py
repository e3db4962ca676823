"""The training loop, its phases, and the data pipeline that feeds them."""
