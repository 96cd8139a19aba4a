"""What each operator means, and the functions that build its cases."""
