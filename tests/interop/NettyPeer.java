import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.codec.DelimiterBasedFrameDecoder;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.codec.LengthFieldPrepender;
import io.netty.handler.codec.LineBasedFrameDecoder;
import io.netty.handler.codec.TooLongFrameException;
import io.netty.handler.codec.protobuf.ProtobufVarint32FrameDecoder;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** Netty's side of the tests: `decode`, `listen` or `connect PORT`. */
public final class NettyPeer {
    private NettyPeer() {}

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments[0].equals("decode")) {
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII))
                    .lines()
                    .forEach(line -> System.out.println(decode(line.split(" ", -1))));
            return;
        }
        var group = new NioEventLoopGroup(1);
        if (arguments[0].equals("listen")) {
            var bootstrap = new ServerBootstrap().group(group).channel(NioServerSocketChannel.class);
            Channel server = bootstrap.childHandler(new Echo()).bind("127.0.0.1", 0).sync().channel();
            System.out.println(((InetSocketAddress) server.localAddress()).getPort());
        } else {
            var bootstrap = new Bootstrap().group(group).channel(NioSocketChannel.class);
            bootstrap.handler(new Echo()).connect("127.0.0.1", Integer.parseInt(arguments[1])).sync();
        }
    }

    /** Takes a stream in hex, a decoder's name and its settings. Gives the frames and errors. */
    private static String decode(String[] words) {
        List<String> seen = new ArrayList<>();
        var recorder = new ChannelInboundHandlerAdapter() {
            @Override
            public void channelRead(ChannelHandlerContext context, Object frame) {
                seen.add("=" + ByteBufUtil.hexDump((ByteBuf) frame));
                ((ByteBuf) frame).release();
            }

            @Override
            public void exceptionCaught(ChannelHandlerContext context, Throwable error) {
                seen.add(error instanceof TooLongFrameException ? "long" : "malformed");
            }
        };
        var channel = new EmbeddedChannel(decoder(words), recorder);
        channel.writeInbound(bytes(words[0]));
        // After an error, a decoder waits for another read before it goes on.
        for (int before = -1; before < seen.size() && !seen.contains("malformed"); ) {
            before = seen.size();
            channel.writeInbound(Unpooled.EMPTY_BUFFER);
        }
        String result = String.join(" ", seen);
        channel.close();
        return result;
    }

    private static ChannelHandler decoder(String[] words) {
        return switch (words[1]) {
            case "length" -> new LengthFieldBasedFrameDecoder(
                    words[2].equals("BigEndian") ? ByteOrder.BIG_ENDIAN : ByteOrder.LITTLE_ENDIAN,
                    Integer.parseInt(words[3]),
                    Integer.parseInt(words[4]),
                    Integer.parseInt(words[5]),
                    Integer.parseInt(words[6]),
                    Integer.parseInt(words[7]),
                    true);
            case "lines" -> new LineBasedFrameDecoder(Integer.parseInt(words[2]), true, true);
            case "delimited" -> new DelimiterBasedFrameDecoder(Integer.parseInt(words[2]), bytes(words[3]));
            case "varint" -> new ProtobufVarint32FrameDecoder();
            default -> throw new IllegalArgumentException(words[1]);
        };
    }

    private static ByteBuf bytes(String hex) {
        return Unpooled.wrappedBuffer(ByteBufUtil.decodeHexDump(hex));
    }

    /** Decodes and encodes frames again, and exits when the connection closes. */
    private static final class Echo extends ChannelInitializer<Channel> {
        @Override
        protected void initChannel(Channel channel) {
            channel.pipeline().addLast(
                    new LengthFieldBasedFrameDecoder(4 + (16 << 20), 0, 4, 0, 4),
                    new LengthFieldPrepender(4),
                    new SimpleChannelInboundHandler<ByteBuf>(false) {
                        @Override
                        protected void channelRead0(ChannelHandlerContext context, ByteBuf frame) {
                            context.writeAndFlush(frame);
                        }
                    });
            channel.closeFuture().addListener(closed -> System.exit(0));
        }
    }
}
