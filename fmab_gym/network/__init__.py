"""Carrying and counting what agents say."""
