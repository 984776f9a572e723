import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.GZIPOutputStream;

/** Runs interpreted, compiled and native code, collects garbage, and faults as a JVM does. */
public class Work {
    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static int nullPointers() {
        int caught = 0;
        for (int i = 0; i < 2_000_000; i++) {
            String text = i % 100_000 == 99_999 ? null : "text";
            try {
                caught += text.length() - 4;
            } catch (NullPointerException e) {
                caught++;
            }
        }
        return caught;
    }

    static int overflow(int depth) {
        return overflow(depth + 1) + 1;
    }

    static String words() {
        var counts = new TreeMap<String, Integer>();
        var digits = Pattern.compile("[0-4]+");
        for (int i = 0; i < 300_000; i++) {
            counts.merge(digits.matcher("k" + i * 31 % 50_000).replaceAll("_"), 1, Integer::sum);
        }
        return counts.toString();
    }

    public static void main(String[] arguments) throws Exception {
        var words = CompletableFuture.supplyAsync(Work::words);
        System.out.println(fibonacci(37) + " " + nullPointers());
        try {
            overflow(0);
        } catch (StackOverflowError e) {
            System.out.println(e);
        }
        System.out.println(IntStream.range(0, 1_000_000).boxed()
                .collect(Collectors.groupingBy(i -> i % 7, Collectors.summingLong(i -> i))));
        System.out.println(BigInteger.valueOf(3).pow(100_000).toString().hashCode());
        System.gc();
        try (var file = new GZIPOutputStream(Files.newOutputStream(Path.of("words.gz")))) {
            file.write(words.get().repeat(20).getBytes());
        }
        System.exit(3);
    }
}
