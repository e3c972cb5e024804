"""Many runs from one command: planning them, and running them on one machine or through a launcher."""
