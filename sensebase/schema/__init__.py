"""What the tables are: Arrow schemas, SQL views and macros, and the format version."""
