// Correct code that keeps the compiler, the collector and the native libraries at work.
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.zip.Deflater;

public class Busy {
  public static void main(String[] arguments) throws Exception {
    ArrayDeque<ByteBuffer> buffers = new ArrayDeque<>();
    System.out.println("ready");
    for (long round = 0; ; round++) {
      Deflater deflater = new Deflater();
      deflater.setInput(String.format("%999d", round).getBytes());
      deflater.finish();
      deflater.deflate(new byte[999]);
      deflater.end();
      buffers.add(ByteBuffer.allocateDirect(600));
      if (buffers.size() > 500) buffers.remove();
      if (round % 500 == 0) System.gc();
      if (round % 50 == 0) new Thread(Thread::yield).start();
      Thread.sleep(2);
    }
  }
}
