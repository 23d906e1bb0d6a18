"""What only somebody at the keyboard has: the draft, dialogs and undo. It holds no widget."""
