"""The draft, its pastes and the earlier prompts."""
