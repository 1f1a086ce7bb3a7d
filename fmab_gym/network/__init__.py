"""Who can talk to whom, and the channel that counts what they say."""
