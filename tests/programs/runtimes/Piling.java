import java.util.ArrayList;
import sun.misc.Unsafe;

/** Loses native memory, or keeps objects. */
public class Piling {
  static Unsafe unsafe;
  static final ArrayList<byte[]> kept = new ArrayList<>();

  static void grab() {
    unsafe.setMemory(unsafe.allocateMemory(1000), 1000, (byte) 1);
  }

  public static void main(String[] args) throws Exception {
    var field = Unsafe.class.getDeclaredField("theUnsafe");
    field.setAccessible(true);
    unsafe = (Unsafe) field.get(null);
    for (int round = 0; ; round++) {
      for (int i = 0; i < 50; i++) {
        if (args[0].equals("native")) grab();
        else kept.add(new byte[1000]);
      }
      if (round == 100) System.out.println("ready");
      Thread.sleep(10);
    }
  }
}
