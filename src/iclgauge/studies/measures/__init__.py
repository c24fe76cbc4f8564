"""What a cell measures. These run on workers."""
