"""Policies as papers write them: agents, a server and messages, and what runs them."""
