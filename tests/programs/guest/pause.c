// Holds the namespaces of a Kubernetes pod, as the pause image does.
#include <unistd.h>

int main(void) {
  for (;;) pause();
}
