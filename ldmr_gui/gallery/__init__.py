"""Enrolled identities: gallery loading, annotations, transactions and the face cache."""
