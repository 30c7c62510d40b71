"""The index type in the signatures of Qt's item models and delegates."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex

type ModelIndex = QModelIndex | QPersistentModelIndex
