"""What all dialogs are built on, and the small ones that ask one thing."""
