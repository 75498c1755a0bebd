// The JVM turns faults into exceptions. This program causes some, and handles a signal of its own,
// while a thread is busy in the C library's allocator.
import java.lang.reflect.Field;
import java.util.concurrent.Semaphore;
import sun.misc.Signal;
import sun.misc.Unsafe;

public class Signals {
  static void step() throws Exception {
    System.out.println("step");
    System.in.read();
  }

  static int depth(int calls) {
    return depth(calls + 1) + 1;
  }

  static int length(int[] numbers) {
    return numbers.length;
  }

  public static void main(String[] arguments) throws Exception {
    Field field = Unsafe.class.getDeclaredField("theUnsafe");
    field.setAccessible(true);
    Unsafe memory = (Unsafe) field.get(null);
    Semaphore arrived = new Semaphore(0);
    Signal.handle(new Signal("USR1"), signal -> arrived.release());
    step();

    long[] sum = {0};
    Thread worker = new Thread(() -> {
      for (int size = 8; size < 10000; size++) {
        long block = memory.allocateMemory(size);
        memory.putLong(block, size);
        sum[0] += memory.getLong(block);
        memory.freeMemory(block);
      }
    });
    worker.start();
    int caught = 0;
    for (int round = 0; round < 20; round++) {
      Signal.raise(new Signal("USR1"));
      arrived.acquire();
      try {
        caught -= round % 2 == 0 ? depth(0) : length(null);
      } catch (StackOverflowError | NullPointerException expected) {
        caught++;
      }
    }
    worker.join();
    System.out.println("sum: " + sum[0] + ", caught: " + caught);
    step();
  }
}
