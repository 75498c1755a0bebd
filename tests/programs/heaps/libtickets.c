// A library that others reach by a tail call through the procedure linkage table.
static char tickets[64];
static int issued;

void* ticket_issue(void) { return &tickets[issued++]; }
