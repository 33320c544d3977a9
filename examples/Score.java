/* Scores tab-separated rows with an exported model, through Java 17's foreign function API.

   gbdtlr export model.gbdtlr -o native
   java --add-modules jdk.incubator.foreign --enable-native-access=ALL-UNNAMED \
       Score.java native/libgbdtlr.so < native/test_rows.tsv

   The first line is a header. A row starts with the model's columns, in their order. */
import static java.lang.invoke.MethodType.methodType;
import static java.nio.charset.StandardCharsets.UTF_8;
import static jdk.incubator.foreign.CLinker.*;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodType;
import java.nio.file.Path;
import java.util.List;
import jdk.incubator.foreign.*;

public class Score {
    private final MethodHandle predict;
    final String[] columns; // the names of a row's cells, in order

    Score(Path library) throws Throwable {
        System.load(library.toAbsolutePath().toString());
        var count = bind("gbdtlr_columns", methodType(int.class), FunctionDescriptor.of(C_INT));
        var name = bind("gbdtlr_column", methodType(MemoryAddress.class, int.class),
                FunctionDescriptor.of(C_POINTER, C_INT));
        predict = bind("gbdtlr_predict", methodType(int.class, MemoryAddress.class, int.class, MemoryAddress.class),
                FunctionDescriptor.of(C_INT, C_POINTER, C_INT, C_POINTER));
        columns = new String[(int) count.invokeExact()];
        for (int at = 0; at < columns.length; at++) columns[at] = toJavaString((MemoryAddress) name.invokeExact(at));
    }

    private static MethodHandle bind(String name, MethodType type, FunctionDescriptor signature) {
        return getInstance().downcallHandle(SymbolLookup.loaderLookup().lookup(name).orElseThrow(), type, signature);
    }

    /** Any thread may call it. A null cell is missing. */
    double[] predict(List<String[]> rows) throws Throwable {
        if (rows.isEmpty()) return new double[0];
        try (var scope = ResourceScope.newConfinedScope()) {
            var arena = SegmentAllocator.arenaAllocator(scope);
            var cells = arena.allocateArray(C_POINTER, (long) rows.size() * columns.length);
            var scores = arena.allocateArray(C_DOUBLE, rows.size());
            long cell = 0;
            for (String[] row : rows) {
                for (int at = 0; at < columns.length; at++) {
                    var text = row[at] == null ? MemoryAddress.NULL : toCString(row[at], arena); // in UTF-8
                    MemoryAccess.setAddressAtIndex(cells, cell++, text);
                }
            }
            int status = (int) predict.invokeExact(cells.address(), rows.size(), scores.address());
            if (status != 0) throw new IllegalArgumentException("gbdtlr_predict gave " + status + "; see gbdtlr.h");
            return scores.toDoubleArray();
        }
    }

    public static void main(String[] arguments) throws Throwable {
        var model = new Score(Path.of(arguments[0]));
        var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines();
        for (double score : model.predict(lines.skip(1).map(line -> line.split("\t", -1)).toList()))
            System.out.println(score);
    }
}
