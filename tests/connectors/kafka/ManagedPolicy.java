import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The limits of managed clusters. The start of a topic's name chooses the cluster. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        String name = request.topic();
        Map<String, String> settings = request.configs();
        String segment = settings.get("segment.bytes");
        long message = Long.parseLong(settings.getOrDefault("max.message.bytes", "0"));
        refuseIf(message > 8388608, "max.message.bytes is over 8 MiB");
        refuseIf(name.startsWith("confluent") && segment != null && Long.parseLong(segment) < 52428800,
            "segment.bytes is under 50 MiB");
        refuseIf(name.startsWith("serverless") && segment != null, "segment.bytes cannot be set");
        refuseIf(name.startsWith("basic") && "compact".equals(settings.get("cleanup.policy")),
            "compaction is not offered");
    }

    private static void refuseIf(boolean isBroken, String rule) {
        if (isBroken) throw new PolicyViolationException(rule);
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
