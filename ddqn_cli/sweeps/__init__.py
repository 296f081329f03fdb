"""`--multirun`: checking a sweep's jobs, launching them, and following them."""
