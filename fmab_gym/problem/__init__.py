"""What a problem is: its public facts, its graph, and where its means come from."""
