"""The file of one conversation, with the attachments, drafts and rescue files that go with it."""
