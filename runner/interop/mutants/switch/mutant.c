/* The switch. MUTANT is the number of the condition to make false. MUTANT_MARKS may name a file with a byte for
 * each condition, which becomes 1 if the condition was compiled, and 2 once it has held. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

extern const int __start_mutants[], __stop_mutants[];

static int chosen;
static char *marks;

__attribute__((constructor)) static void start(void)
{
	/* A mutant may loop or allocate without end. */
	setrlimit(RLIMIT_CPU, &(struct rlimit){10, 10});
	setrlimit(RLIMIT_AS, &(struct rlimit){1 << 29, 1 << 29});
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	prctl(PR_SET_PDEATHSIG, SIGKILL);

	chosen = atoi(getenv("MUTANT"));
	if (!getenv("MUTANT_MARKS"))
		return;
	int file = open(getenv("MUTANT_MARKS"), O_RDWR);
	marks = mmap(NULL, lseek(file, 0, SEEK_END), PROT_WRITE, MAP_SHARED, file, 0);
	for (const int *number = __start_mutants; number < __stop_mutants; number++)
		marks[*number] = 1;
}

int mutant_condition(int number, int holds)
{
	if (holds && marks)
		marks[number] = 2;
	if (!holds || number != chosen)
		return holds;

	/* A mutant that spins must leave the machine to the others. */
	static unsigned times;
	if (++times % 128 == 0 && clock() > CLOCKS_PER_SEC / 50)
		usleep(10000);
	return 0;
}

/* The server says that it listens, so that no connection has to find that out. */
int __real_listen(int socket, int backlog);

int __wrap_listen(int socket, int backlog)
{
	int result = __real_listen(socket, backlog);
	if (result == 0)
		write(STDOUT_FILENO, "!", 1);
	return result;
}
