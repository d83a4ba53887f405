"""From plain data to intervals, plots, videos and pages."""
