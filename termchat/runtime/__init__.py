"""What every front shares: models, settings, the open session, and the turn that gets a reply."""
