"""What a problem is: its public facts, its graph, its faults, and where its means come from.

Start with `definition`, which separates what a policy may know (`Problem`) from what it may not
(`Instance`).
"""
