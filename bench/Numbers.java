import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** What `numbers --quiet` does for choice 1, on LinkedBlockingQueue: the baseline for examples/numbers.c. */
public final class Numbers {
    private static final int TOPICS = 5, SUBSCRIBERS = 10, CAPACITY = 100_000;

    private static final class Subscriber extends Thread {
        private final BlockingQueue<String> topic;
        private volatile long processed;

        Subscriber(BlockingQueue<String> topic) {
            this.topic = topic;
        }

        @Override
        public void run() {
            try {
                while (!topic.take().isEmpty()) processed++;
            } catch (InterruptedException stop) {
                // The program is ending.
            }
        }
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        List<BlockingQueue<String>> topics = new ArrayList<>();
        List<Subscriber> subscribers = new ArrayList<>();
        for (int i = 0; i < TOPICS; i++) topics.add(new LinkedBlockingQueue<>(CAPACITY));
        for (int i = 0; i < SUBSCRIBERS; i++) subscribers.add(new Subscriber(topics.get(i % TOPICS)));
        subscribers.forEach(Thread::start);

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (long published = 0; "1".equals(input.readLine()); ) {
            long count = Long.parseLong(input.readLine());
            for (long number = 1; number <= count; number++) topics.get((int) (number % TOPICS)).put("Number-" + number);
            published += count;
            while (subscribers.stream().mapToLong(each -> each.processed).sum() < published) Thread.sleep(1);
            for (int i = 0; i < SUBSCRIBERS; i++)
                System.out.printf("subscriber-%d topic-mod-%d processed %d%n", i, i % TOPICS, subscribers.get(i).processed);
            for (int i = 0; i < TOPICS; i++) System.out.printf("topic-mod-%d remaining %d%n", i, topics.get(i).size());
        }
        subscribers.forEach(Thread::interrupt);
    }
}
