/* Each "if (" of a subject's protocol code becomes "MUTANT_IF(number, ". The numbers that were compiled gather in a section. */
int mutant_condition(int number, int holds);

#define MUTANT_IF(number, ...) \
	if (({ \
		static const int compiled __attribute__((used, section("mutants"))) = number; \
		mutant_condition(number, !!(__VA_ARGS__)); \
	}))
