"""What prose and plots need besides the estimates: their meaning, and the data behind them."""
