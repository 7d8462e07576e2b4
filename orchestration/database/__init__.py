"""Connections, named queries, the application's tables, and migrations."""

from orchestration.database.connection import Database, Transaction
from orchestration.database.queries import Queries, Query
from orchestration.database.tables import Table

__all__ = ["Database", "Queries", "Query", "Table", "Transaction"]
