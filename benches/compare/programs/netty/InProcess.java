import static java.util.concurrent.TimeUnit.MICROSECONDS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.netty.channel.EventLoop;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.SplittableRandom;
import java.util.concurrent.*;
import java.util.function.Consumer;

/** The workloads of `shared/in_process.rs` and the protocol of `shared/turns.rs`, on Netty. */
final class InProcess {
    private static final int BATCH = 1000;
    private static final int STEP = 100 * BATCH;
    private static final long FAR_MILLIS = 600_000;
    private static final EventLoop LOOP = Servers.LOOP;
    private static final SplittableRandom RANDOM = new SplittableRandom(1);
    private static final Semaphore STEP_OVER = new Semaphore(0);
    private static final StringBuffer LATENCIES = new StringBuffer();
    /** Only the middle is used, so that the count has a cache line of its own. */
    private static final int[] TASKS_RUN = new int[64];

    private InProcess() {}

    static void run(String program, int argument) throws Exception {
        switch (program) {
            case "tasks" -> tasks(argument);
            case "timers-cancel" -> timers(argument, live -> set(farDelay()).cancel(false));
            case "timers-reset" -> timers(argument, InProcess::reset);
            case "lateness" -> serveSteps(1, () -> LOOP.execute(() -> timeOneTimer(argument)));
            default -> throw new IllegalArgumentException("no program " + program);
        }
    }

    /** A step ends when something releases STEP_OVER. */
    private static void serveSteps(int operationsPerStep, Runnable startStep) throws Exception {
        System.out.println("ready");
        for (var driver = new Scanner(System.in); driver.hasNextLine(); LATENCIES.setLength(0)) {
            long length = MICROSECONDS.toNanos(Long.parseLong(driver.nextLine()));
            long started = System.nanoTime();
            long operations = 0;
            do {
                startStep.run();
                STEP_OVER.acquire();
                operations += operationsPerStep;
            } while (System.nanoTime() - started < length);
            System.out.println(operations + LATENCIES.toString());
        }
    }

    /** Runs `operation` on the loop, which turns after each batch, and then runs `after`. */
    private static void onLoop(int count, Runnable operation, Runnable after) {
        LOOP.execute(count <= 0 ? after : () -> {
            for (int i = 0; i < BATCH; i++) {
                operation.run();
            }
            onLoop(count - BATCH, operation, after);
        });
    }

    private static void tasks(int producers) throws Exception {
        var start = new Phaser(producers + 1);
        Runnable produce = () -> {
            while (start.arriveAndAwaitAdvance() >= 0) {
                for (int i = 0; i < STEP / producers; i++) {
                    submit(1);
                }
            }
        };
        for (int i = 0; i < producers; i++) {
            new Thread(produce, "producer").start();
        }
        Runnable fromLoop = () -> onLoop(STEP, () -> submit(1), () -> {});
        serveSteps(STEP, producers == 0 ? fromLoop : start::arriveAndAwaitAdvance);
    }

    private static void submit(int one) {
        LOOP.execute(() -> {
            if ((TASKS_RUN[32] += one) == STEP) {
                TASKS_RUN[32] = 0;
                STEP_OVER.release();
            }
        });
    }

    private static void timers(int count, Consumer<List<Future<?>>> operation) throws Exception {
        var live = new ArrayList<Future<?>>(count);
        onLoop(count, () -> live.add(set(farDelay())), STEP_OVER::release);
        STEP_OVER.acquire();
        serveSteps(STEP, () -> onLoop(STEP, () -> operation.accept(live), STEP_OVER::release));
    }

    private static long farDelay() {
        return FAR_MILLIS + RANDOM.nextInt(60_000);
    }

    private static Future<?> set(long millis) {
        return LOOP.schedule(() -> {}, millis, MILLISECONDS);
    }

    /** Netty cannot move a timer, so this replaces it. */
    private static void reset(List<Future<?>> live) {
        live.set(RANDOM.nextInt(live.size()), set(2 * FAR_MILLIS)).cancel(false);
    }

    private static void timeOneTimer(long micros) {
        long due = System.nanoTime() + MICROSECONDS.toNanos(micros);
        LOOP.schedule(() -> {
            long late = System.nanoTime() - due;
            LATENCIES.append(' ').append(late);
            STEP_OVER.release();
        }, micros, MICROSECONDS);
    }
}
