// A small program with one leak and one healthy cache. `./dev run` traces it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Invoice {
  int number;
  char* customer;
};

char* last_customer;

__attribute__((noinline)) static struct Invoice* draft_invoice(int number, const char* customer) {
  struct Invoice* invoice = malloc(sizeof *invoice);
  invoice->number = number;
  invoice->customer = strdup(customer);
  return invoice;
}

__attribute__((noinline)) static int close_month(int invoices) {
  int sent = 0;
  for (int number = 1; number <= invoices; ++number) {
    struct Invoice* invoice = draft_invoice(number, "the corner shop");
    if (invoice->number % 10 == 0) continue;  // The bug: a skipped invoice is never freed.
    free(last_customer);
    last_customer = invoice->customer;
    free(invoice);
    ++sent;
  }
  return sent;
}

int main(void) {
  printf("sent %d invoices\n", close_month(1005));
  return 0;
}
