from .board import Board as Board
from .harness import evaluate as evaluate
from .published import leaderboard as leaderboard
from .store.loading import load as load
from .studies.sweeping import sweep as sweep
from .studies.tracing import trace as trace
from .studies.tuning import tune as tune
