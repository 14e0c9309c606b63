"""The faults. Each strikes for real, is lived with for a while, and is then put right as a user would.

Each takes the app and a seeded generator, and returns in a few words what struck, and in which phase.
"""

from benchmarks.soak.faults import clients, features, files, game, processes

FAULTS = (
    processes.worker_killed,
    processes.worker_frozen,
    processes.app_killed,
    files.disk_full,
    files.read_only_folder,
    files.model_removed,
    files.model_truncated,
    files.download_cut,
    files.settings_garbled,
    files.migration_killed,
    clients.clients_at_work,
    features.model_switched,
    features.picture_sent,
    features.folder_indexed,
    features.tool_called,
    game.game_started,
)
