# Unit tests are listed beside the code that they test.
TESTS += $(check_PROGRAMS)
