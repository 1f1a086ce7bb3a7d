# The site's sidebar. The build fails if a page is missing from it.
root: README
subtrees:
  - caption: Start here
    entries:
      - file: docs/concepts
      - file: docs/tutorial
  - caption: Guides
    entries:
      - file: docs/environment
      - file: docs/writing-policies
      - file: docs/variants
      - file: docs/learned-policies
      - file: docs/evaluation
      - file: docs/tuning
      - file: docs/faults
      - file: docs/your-data
      - file: docs/entering
      - file: docs/papers
      - file: docs/results
      - file: docs/cluster
  - caption: Policies and results
    entries:
      - file: docs/leaderboard
      - file: docs/zoo
      - file: docs/frugal
      - file: docs/ppo
      - file: docs/reproduction
      - file: docs/performance
  - caption: Reference
    entries:
      - file: docs/reference/commands
      - file: docs/reference/scenarios
      - file: docs/reference/network
      - file: docs/reference/measures
      - file: docs/reference/suites
      - file: docs/reference/search
      - file: docs/reference/compiling
      - file: docs/reference/team-policies
      - file: docs/reference/check
      - file: docs/reference/models
      - file: docs/reference/data-files
      - file: docs/reference/store
  - caption: API reference
    entries:
      - file: docs/api/envs
      - file: docs/api/problem
      - file: docs/api/agents
      - file: docs/api/policies
      - file: docs/api/zoo
      - file: docs/api/toolkit
      - file: docs/api/kernels
      - file: docs/api/evaluation
      - file: docs/api/board
  - caption: Project
    entries:
      - file: CONTRIBUTING
      - file: CHANGELOG
      - file: docs/architecture
      - file: docs/development
