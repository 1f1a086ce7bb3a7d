"""Published claims, each tested by a rule that is fixed before the data is seen."""
