/** A small graph with inheritance and interfaces. */
public class Known {
    interface I1 { int ONE = 1; }
    interface I2 extends I1 { Object SHARED = new Object(); }

    static class A { A foo, foo2; }
    static class B extends A { static A first; A bar, bar2; }
    static class C extends B implements I2 { A baz; A[] array; A foo; }

    static A root;
    static Object[] extras;

    static void build() {
        A a1 = new A(), a2 = new A(), a4 = new A(), a6 = new A();
        B b3 = new B();
        C c5 = new C();
        a1.foo = a2;
        a1.foo2 = b3;
        b3.bar = a4;
        b3.bar2 = c5;
        c5.array = new A[] {null, a2};
        c5.baz = a6;
        c5.foo = a1;
        ((A) c5).foo = new A();
        B.first = a4;
        root = a1;

        java.util.Map<String, Object> map = new java.util.HashMap<>();
        for (int i = 0; i < 500; i++) map.put("key " + i, new long[i % 7]);
        Object proxy = java.lang.reflect.Proxy.newProxyInstance(
            Known.class.getClassLoader(), new Class<?>[] {I1.class}, new Handler());
        extras = new Object[] {
            map, new byte[200000], new String("wide \u20ac"), proxy, I2.SHARED, Class.class,
            new java.lang.ref.WeakReference<Object>(map), new C[2][3],
        };
    }

    static class Handler implements java.lang.reflect.InvocationHandler {
        public Object invoke(Object proxy, java.lang.reflect.Method method, Object[] arguments) {
            return null;
        }
    }
}
