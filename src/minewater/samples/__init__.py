"""The data model: samples, analytes and qualifiers."""
