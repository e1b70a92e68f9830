// Vectors, quaternions and the rigid transform that every other kernel uses.

template <class T>
struct Vector3 {
  T x, y, z;

  template <class U>
  GS_FUNCTION static Vector3 load(const U* from) {
    return {T(from[0]), T(from[1]), T(from[2])};
  }

  template <class U>
  GS_FUNCTION void store(U* to) const {
    to[0] = U(x), to[1] = U(y), to[2] = U(z);
  }

  GS_FUNCTION Vector3 operator+(Vector3 b) const { return {x + b.x, y + b.y, z + b.z}; }
  GS_FUNCTION Vector3 operator-(Vector3 b) const { return {x - b.x, y - b.y, z - b.z}; }
  GS_FUNCTION Vector3 operator*(T s) const { return {x * s, y * s, z * s}; }
};

template <class T>
GS_FUNCTION T dot(Vector3<T> a, Vector3<T> b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class T>
GS_FUNCTION Vector3<T> cross(Vector3<T> a, Vector3<T> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class Mask, class T>
GS_FUNCTION Vector3<T> choose_vector(Mask is_first, Vector3<T> a, Vector3<T> b) {
  return {choose(is_first, a.x, b.x), choose(is_first, a.y, b.y), choose(is_first, a.z, b.z)};
}

template <class T>
struct Quaternion {
  T w;
  Vector3<T> v;

  // From w x y z.
  template <class U>
  GS_FUNCTION static Quaternion load(const U* from) {
    return {T(from[0]), Vector3<T>::load(from + 1)};
  }

  template <class U>
  GS_FUNCTION void store(U* to) const {
    to[0] = U(w), v.store(to + 1);
  }

  GS_FUNCTION Quaternion operator*(Quaternion b) const {
    return {w * b.w - dot(v, b.v), b.v * w + v * b.w + cross(v, b.v)};
  }

  GS_FUNCTION T squared_norm() const { return w * w + dot(v, v); }
};

// p -> R(q / |q|) p + t.
template <class T>
struct RigidTransform {
  Vector3<T> rows[3], translation;

  // The matrix is formed in the quaternion's precision, and only then rounded to T.
  template <class U>
  GS_FUNCTION static RigidTransform from(Quaternion<U> q, Vector3<U> t) {
    const U s = U(2) / q.squared_norm(), w = q.w, x = q.v.x, y = q.v.y, z = q.v.z;
    return {{{T(1 - s * (y * y + z * z)), T(s * (x * y - w * z)), T(s * (x * z + w * y))},
             {T(s * (x * y + w * z)), T(1 - s * (x * x + z * z)), T(s * (y * z - w * x))},
             {T(s * (x * z - w * y)), T(s * (y * z + w * x)), T(1 - s * (x * x + y * y))}},
            {T(t.x), T(t.y), T(t.z)}};
  }

  // From a stored pose, x y z qw qx qy qz.
  GS_FUNCTION static RigidTransform load(const double* pose) {
    return from(Quaternion<double>::load(pose + 3), Vector3<double>::load(pose));
  }

  // From and to the first three rows of a 4x4 matrix.
  GS_FUNCTION static RigidTransform load_rows(const double* matrix) {
    using V = Vector3<T>;
    return {{V::load(matrix), V::load(matrix + 4), V::load(matrix + 8)},
            {T(matrix[3]), T(matrix[7]), T(matrix[11])}};
  }

  GS_FUNCTION void store_rows(double* matrix) const {
    GS_UNROLL for (int row = 0; row < 3; ++row)
      rows[row].store(matrix + 4 * row);
    matrix[3] = translation.x, matrix[7] = translation.y, matrix[11] = translation.z;
  }

  GS_FUNCTION Vector3<T> rotate(Vector3<T> p) const {
    return {dot(rows[0], p), dot(rows[1], p), dot(rows[2], p)};
  }
  GS_FUNCTION Vector3<T> rotate_back(Vector3<T> p) const {
    return rows[0] * p.x + rows[1] * p.y + rows[2] * p.z;
  }
  GS_FUNCTION Vector3<T> operator()(Vector3<T> p) const { return rotate(p) + translation; }
};
