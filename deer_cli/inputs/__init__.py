"""Readers for documents, tables, labelled corpora and MAGE."""
