"""What every front shares: sessions and their turns, as coroutines on one event loop."""
