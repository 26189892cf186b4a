"""What each way of exploring reaches."""
