"""The stages of build_concept_tables.py. Each module has the constants of its stage."""
