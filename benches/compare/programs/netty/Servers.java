import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.*;
import io.netty.channel.epoll.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.*;
import io.netty.handler.codec.*;
import io.netty.util.NetUtil;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** The headline programs on Netty 4.1 or 4.2, with one loop. */
public final class Servers {
    private static final int MAX_FRAME = 16 << 20;
    private static final int READ_SIZE = 256 << 10;
    private static final boolean EPOLL = Epoll.isAvailable();
    private static final RecvByteBufAllocator READS =
            new AdaptiveRecvByteBufAllocator(64, 2048, READ_SIZE);

    @SuppressWarnings("deprecation") // What replaces these in 4.2 is not in 4.1.
    static final EventLoop LOOP =
            (EPOLL ? new EpollEventLoopGroup(1) : new NioEventLoopGroup(1)).next();

    private Servers() {}

    public static void main(String[] arguments) throws Exception {
        var prepender = new LengthFieldPrepender(4);
        switch (arguments[0]) {
            case "version" -> System.out.printf("%s on %s, Java %s%n",
                    Channel.class.getPackage().getImplementationVersion(),
                    EPOLL ? "native epoll" : "NIO", Runtime.version().feature());
            case "echo" -> serve(arguments[1], c -> c.pipeline().addLast(new Relay(c)));
            case "frames" -> serve(arguments[1], c -> c.pipeline().addLast(
                    new LengthFieldBasedFrameDecoder(MAX_FRAME, 0, 4, 0, 4),
                    prepender, new Relay(c)));
            case "chat" -> serve(arguments[1], c -> c.pipeline().addLast(
                    new LineBasedFrameDecoder(MAX_FRAME, false, true), new Member()));
            case "proxy" -> serve(arguments[1], c -> proxy(c, address(arguments[2])));
            default -> InProcess.run(arguments[0], Integer.parseInt(arguments[1]));
        }
        System.exit(0);
    }

    private static InetSocketAddress address(String text) {
        var uri = URI.create("tcp://" + text);
        return new InetSocketAddress(uri.getHost(), uri.getPort());
    }

    private static void serve(String address, Consumer<Channel> setUp) throws Exception {
        var initializer = new ChannelInitializer<Channel>() {
            @Override
            protected void initChannel(Channel channel) {
                setUp.accept(channel);
            }
        };
        var listener = new ServerBootstrap().group(LOOP)
                .channel(EPOLL ? EpollServerSocketChannel.class : NioServerSocketChannel.class)
                .childHandler(initializer)
                .bind(address(address)).sync().channel();
        var bound = (InetSocketAddress) listener.localAddress();
        System.out.println("listening on " + NetUtil.toSocketAddressString(bound));
        listener.closeFuture().sync();
    }

    private static void proxy(Channel front, InetSocketAddress upstream) {
        front.config().setAutoRead(false);
        var connecting = new Bootstrap().group(LOOP)
                .channel(EPOLL ? EpollSocketChannel.class : NioSocketChannel.class)
                .handler(new Relay(front))
                .connect(upstream);
        front.pipeline().addLast(new Relay(connecting.channel()));
        connecting.addListener(ChannelFutureListener.CLOSE_ON_FAILURE);
        connecting.addListener(connected -> front.config().setAutoRead(true));
    }

    private static class Tuned extends ChannelInboundHandlerAdapter {
        @Override
        public void handlerAdded(ChannelHandlerContext context) {
            context.channel().config().setRecvByteBufAllocator(READS)
                    .setOption(ChannelOption.TCP_NODELAY, true);
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
            context.close();
        }
    }

    /** Passes messages to a channel, which may be its own, and reads only while that has room. */
    private static final class Relay extends Tuned {
        private final Channel target;

        Relay(Channel target) {
            this.target = target;
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            target.write(message, target.voidPromise());
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            context.channel().config().setAutoRead(target.flush().isWritable());
        }

        @Override
        public void channelWritabilityChanged(ChannelHandlerContext context) {
            if (context.channel().isWritable()) {
                target.config().setAutoRead(true);
            }
        }

        @Override
        public void channelInactive(ChannelHandlerContext context) {
            target.close();
        }
    }

    private static final class Member extends Tuned {
        /** Unlike a ChannelGroup, a list makes no future for each write. */
        private static final List<Channel> ROOM = new ArrayList<>();

        @Override
        public void channelActive(ChannelHandlerContext context) {
            ROOM.add(context.channel());
            context.channel().closeFuture().addListener(closed -> ROOM.remove(context.channel()));
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            var line = (ByteBuf) message;
            for (var member : ROOM) {
                if (member != context.channel()) {
                    member.write(line.retainedDuplicate(), member.voidPromise());
                }
            }
            line.release();
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            ROOM.forEach(Channel::flush);
        }
    }
}
